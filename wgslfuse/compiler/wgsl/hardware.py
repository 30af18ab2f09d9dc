"""The GPU that default settings are chosen for. WebGPU does not tell the size of a real one.

Only speed depends on these. What code may rely on is in its Target.
"""

CORES = 132
CORE_BYTES = 48 << 10
"""The workgroup memory that the workgroups on a core share."""
WARP = 32
"""The threads of a subgroup."""
BANKS = 32
"""Of workgroup memory, each 4 bytes wide. Threads that meet in one take turns."""
WORD_BANKS = BANKS // 4
"""The same, counted in 16-byte words."""
