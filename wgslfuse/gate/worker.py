"""One worker process: takes a Job on stdin, and answers with a line for each pair, in order."""

import json
import pickle
import random
import sys
from contextlib import closing
from dataclasses import replace

from wgslfuse.bench.check.data import generate
from wgslfuse.bench.results.model import Verdict
from wgslfuse.bench.timing.rig import Loaded, Rig
from wgslfuse.bench.timing.sampling import Rules, Timing
from wgslfuse.gate.protocol import ANSWER_MARK, Answer, Job, Pair
from wgslfuse.graph.graph import Input
from wgslfuse.plan.plan import GIVEN_ROLES, Buffer
from wgslfuse.runtime.device import open_device
from wgslfuse.support.errors import CompileError, LimitError, WgslfuseError

RACE_SECONDS = 1.0
RATIO_ERROR = 0.01


def _ratios(old: Timing, new: Timing) -> Timing:
    """Round by round, which cancels what a busy machine does to both."""
    return Timing(tuple(n / o for o, n in zip(old.samples_us, new.samples_us, strict=True)))


_PAIRED = Rules(random.shuffle, lambda timings: _ratios(*timings).is_within(RATIO_ERROR))


def observe(rig: Rig, pair: Pair) -> Answer:
    try:
        for dispatch in pair.old.dispatches:
            rig.device.pipelines.get(dispatch, pair.old.buffers)
    except CompileError as error:
        return Verdict.NO_BASELINE, f"its plan cannot run here: {' '.join(error.message.split())}"
    # Neither goes first by habit: not in memory, not in warming up, and not in any round.
    plans = random.sample([pair.old, pair.new], 2)
    buffers = {buffer.name: buffer for plan in plans for buffer in plan.with_role(*GIVEN_ROLES)}
    inputs = generate([_as_input(buffer, pair) for buffer in buffers.values()])
    with rig.load(plans, inputs) as loaded:
        timings = rig.race(list(map(Loaded.bind, loaded, plans)), _PAIRED)
    return _ratios(*(timings if plans[0] is pair.old else reversed(timings))).median_us


def _as_input(buffer: Buffer, pair: Pair) -> Input:
    item = Input.of(buffer.name, buffer.shape, buffer.dtype, pair.ranges.get(buffer.name))
    return replace(item, role="weight") if buffer.role == "weight" else item


def main() -> None:
    job: Job = pickle.load(sys.stdin.buffer)
    with closing(Rig(open_device(job.adapter, job.cache_dir, job.engine), RACE_SECONDS)) as rig:
        for pair in job.pairs:
            try:
                answer = observe(rig, pair)
            except LimitError as error:
                answer = Verdict.SKIPPED, error.message
            except WgslfuseError as error:
                answer = Verdict.ERROR, error.message
            print(f"\n{ANSWER_MARK}{json.dumps(answer)}", flush=True)


if __name__ == "__main__":
    main()
