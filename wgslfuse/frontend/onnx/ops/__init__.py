"""The table of ONNX ops."""

from wgslfuse.frontend.onnx.ops import (
    elementwise,
    lookups,
    making,
    norms,
    products,
    reductions,
    resampling,
    views,
    windows,
)
from wgslfuse.frontend.onnx.translation import Translation

FAMILIES = {
    "elementwise": elementwise.TRANSLATIONS,
    "reductions": reductions.TRANSLATIONS,
    "softmax, norms": norms.TRANSLATIONS,
    "products": products.TRANSLATIONS,
    "windows": windows.TRANSLATIONS,
    "resampling": resampling.TRANSLATIONS,
    "look-ups": lookups.TRANSLATIONS,
    "making": making.TRANSLATIONS,
    "views": views.TRANSLATIONS,
}
TRANSLATIONS: dict[str, Translation] = {t.name: t for family in FAMILIES.values() for t in family}
