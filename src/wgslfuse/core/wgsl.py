"""The little that wgslfuse needs to know of WGSL's syntax."""

import hashlib
import re

ENABLE_SUBGROUPS = "enable subgroups;"

_LINE_BREAKS = "\n\v\f\r\x85\u2028\u2029"
_COMMENT_START = re.compile(f"//[^{_LINE_BREAKS}]*|/\\*")
_BLOCK_MARK = re.compile(r"/\*|\*/")


def code_key(source: str) -> str:
    """A hash of the code alone. Users' names appear only in comments, so they do not count."""
    return hashlib.sha256(" ".join(strip_comments(source).split()).encode()).hexdigest()


def strip_comments(source: str) -> str:
    """`source` with a space for each comment. Block comments nest."""
    kept, position = [], 0
    while comment := _COMMENT_START.search(source, position):
        kept.append(source[position : comment.start()])
        position, depth = comment.end(), int(comment.group() == "/*")
        while depth:
            mark = _BLOCK_MARK.search(source, position)
            if not mark:  # Left in, for the compiler to refuse.
                return " ".join([*kept, source[comment.start() :]])
            position, depth = mark.end(), depth + (1 if mark.group() == "/*" else -1)
    return " ".join([*kept, source[position:]])
