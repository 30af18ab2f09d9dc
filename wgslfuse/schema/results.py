"""The schema of what `bench --json`, `bench --save` and `check --json` give."""

from typing import get_args

from wgslfuse.bench.results.reading import FORMAT
from wgslfuse.gate.verdicts import Verdict
from wgslfuse.plan.outcome import Status
from wgslfuse.schema.manifest import CASE, TARGET, manifest, rule
from wgslfuse.schema.parts import (
    AMOUNT,
    COUNT,
    FLAG,
    NULL,
    TEXT,
    Schema,
    by_name,
    document,
    either,
    list_of,
    one_of,
    record,
    ref,
    requires,
    told,
)

_STATUS = {"status": one_of(get_args(Status))}
_REASON = {"reason": told("Why the status is not ok.", TEXT)}
_NEEDS_A_REASON = requires("status", [s for s in get_args(Status) if s != "ok"], "reason")
_TIMES = {
    "median_us": told("The time of one run, in microseconds.", AMOUNT),
    "spread": told("The relative spread between blocks.", AMOUNT),
    "blocks": told("How many blocks of runs were timed.", COUNT),
    "gbps": told("The bytes over the time.", AMOUNT),
    "samples_us": told("The time of one run, from each block.", list_of(AMOUNT)),
}
_FIGURES = {
    "dispatches": told("The kernels in one run.", COUNT),
    "bytes": told("What they read and write.", COUNT),
    "max_error": told("Against the reference; null if it is not finite.", either(AMOUNT, NULL)),
}
_MORE_FIGURES = {
    "tuned_kernels": told("How many kernels have tuned settings.", COUNT),
    "tile_flops": told("The arithmetic of tiled matmuls and convolutions.", COUNT),
    **_TIMES,
    "kernels": told(
        "With --kernels, each one timed alone.",
        list_of(record({"file": TEXT, "bytes": COUNT}, _TIMES)),
    ),
}


def results_schema() -> Schema:
    required = {
        "format": {"const": FORMAT},
        "adapter": record(dict.fromkeys(("device", "backend", "type", "driver"), TEXT)),
        "cache": told("The pipeline cache's figures.", _cache()),
        "cases": list_of(_case()),
    }
    optional = {
        "version": told("Of wgslfuse.", TEXT),
        "date": told("When the run began, in UTC.", {**TEXT, "format": "date-time"}),
        "commit": told("Of the working folder.", either(TEXT, NULL)),
        "dirty": told("Whether tracked files differed from that commit.", FLAG),
        "shard": told("I/N.", {**TEXT, "pattern": "^[0-9]+/[0-9]+$"}),
        "partial": told("Whether the run was cut short.", FLAG),
        "target": TARGET,
        "features": told("Those that a web run opted into, if any.", list_of(TEXT)),
        "f16_form": one_of(["shader-f16", "packed"]),
        "timer": one_of(["timestamp", "wall"]),
        "copy_gbps": told("The rate of a WGSL copy in this run.", AMOUNT),
        "shaders": told("The WGSL of the plans, by key.", by_name(TEXT)),
        "gate": told("With --against, the verdicts.", _gate()),
    }
    definitions = {
        "figures": record(_FIGURES, _MORE_FIGURES),
        "plan": manifest({"shader": told("A key of the document's `shaders`.", TEXT)}),
        "rule": rule(),
    }
    return document("wgslfuse results", record(required, optional), definitions)


def _cache() -> Schema:
    return record(
        {**dict.fromkeys(("hits", "misses", "evictions"), COUNT), "compile_ms": AMOUNT},
        {
            **dict.fromkeys(("requests", "pipelines", "source_bytes"), COUNT),
            **dict.fromkeys(("hit_rate", "mean_compile_ms"), AMOUNT),
        },
    )


def _case() -> Schema:
    shader = record(_STATUS, {**_REASON, **_FIGURES, **_MORE_FIGURES, "plan": ref("plan")})
    optional = {
        **_REASON,
        "description": TEXT,
        "speedup": told("The unfused time over the fused.", AMOUNT),
        "fused": ref("figures"),
        "unfused": ref("figures"),
        "plan": told("The fused plan's manifest.", ref("plan")),
        "shaders": told("Hand-written ones, by name.", by_name(shader | _NEEDS_A_REASON)),
        "failed_shaders": told("Those that gave the case its status.", list_of(TEXT)),
    }
    conditions = [_NEEDS_A_REASON, requires("status", ["ok"], "fused", "unfused")]
    return {**record({**CASE, **_STATUS}, optional), "allOf": conditions}


def _gate() -> Schema:
    finding = {
        "verdict": one_of(Verdict),
        "fails": told("Whether it fails the gate.", FLAG),
        "reason": either(TEXT, NULL),
        "ratios": told("The new time over the old, from each process.", list_of(AMOUNT)),
        "ratio": told("Their median.", either(AMOUNT, NULL)),
    }
    shaders = {"shaders": told("Hand-written ones, by name.", by_name(record(finding)))}
    return record(
        {
            "baseline": told("The saved run's file.", TEXT),
            "threshold": told("The slowdown that is a regression, as a fraction.", AMOUNT),
            "exit_code": COUNT,
            "cases": list_of(record({**CASE, **finding}, shaders)),
        }
    )
