"""Why a value is stored, and why two kernels are not one. Kernel families add their own."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Reason:
    code: str
    text: str
    """As `wgslfuse explain` words it."""

    def format(self, **values: object) -> "Reason":
        return replace(self, text=self.text.format(**values))


# Why a value is stored.
UNFUSED = Reason("unfused", "the unfused plan stores the result of every op")
BINDING_LIMIT = Reason(
    "binding-limit", "its reader would need more than the {limit} buffers that a kernel can bind"
)
STAGE_LIMIT = Reason("stage-limit", "its kernel is at its limit of stages, which is {limit}")
SHARED_OPERAND = Reason(
    "shared-operand", "it comes from {source}, and many workgroups of its reader need each element"
)
OTHER_DOMAIN = Reason(
    "other-domain", "it comes from {source}, and meets a result that needs a different kernel"
)
NO_EPILOGUE = Reason(
    "no-epilogue", "it comes from {source}, and is then reduced, repeated or read in another order"
)
SPLIT_ROWS = Reason("split-rows", "rows this long are split over workgroups, which cannot meet")
RECOMPUTED = Reason("recomputed", "it is costly, and fusing would redo it {times:,} times")
SEVERAL_VIEWS = Reason(
    "several-views", "it is costly, and fusing would redo it for each view of it"
)
COSTLY_ADDRESSES = Reason("costly-addresses", "one more view of it would make addresses too costly")
READERS_TOO_WIDE = Reason(
    "readers-too-wide", "its readers need more than {limit} buffers between them"
)
READER_WAITS = Reason(
    "reader-waits", "it is costly, and one of its readers waits for other kernels"
)
MANY_READERS = Reason("many-readers", "it is costly, and many kernels would each redo it")
OUTLIVES_STATE = Reason(
    "outlives-state", "it is computed from state, and is needed when that is written"
)

# Why a kernel is apart from the one before it.
READS_ITS_RESULT = Reason("reads-its-result", "it reads what that one stores")
USES_ITS_STATE = Reason("uses-its-state", "one of the two writes state that the other uses")
OTHER_POSITIONS = Reason("other-positions", "its result does not follow that one's rows")
NOTHING_IN_COMMON = Reason("nothing-in-common", "they read nothing in common")
TOO_MANY_BUFFERS = Reason("too-many-buffers", "together they would need more than {limit} buffers")
