"""The gate's rule, on synthetic observations."""

import random
from collections import Counter
from itertools import count
from types import SimpleNamespace

import pytest

from wgslfuse.bench.results.model import Verdict
from wgslfuse.gate.decision import RISK, is_slower
from wgslfuse.gate.racing import MAX_PROCESSES, race_pairs

pytestmark = pytest.mark.no_device


THRESHOLD = 0.05


def race(observe, cases=1, budget=1000):
    pairs = [SimpleNamespace(new=SimpleNamespace(case=number)) for number in range(cases)]
    return race_pairs(pairs, observe, THRESHOLD, budget, now=count().__next__)


def verdicts(ratio, noise, wild=0.0, cases=1, runs=400):
    """Each run's set of verdicts. A `wild` share of processes is off by up to a factor of 3."""
    draw = random.Random(0)

    def observe(pairs, _):
        off = draw.uniform(1 / 3, 3) if draw.random() < wild else 1
        return [ratio * off * draw.lognormvariate(0, noise) for _ in pairs]

    return [{finding.verdict for finding in race(observe, cases)} for _ in range(runs)]


@pytest.mark.parametrize(("ratio", "cases", "processes"), [(1.2, 1, 6), (1.2, 34, 12), (1, 34, 6)])
def test_a_clear_answer_stops_early_and_more_cases_take_more_evidence(ratio, cases, processes):
    findings = race(lambda pairs, _: [ratio] * len(pairs), cases)
    assert {len(finding.ratios) for finding in findings} == {processes}


@pytest.mark.parametrize("wild", [0.01, 100])
@pytest.mark.parametrize(("ratio", "slower"), [(1.0, False), (1.2, True)])
@pytest.mark.parametrize("position", range(6))
def test_one_wild_process_decides_nothing(ratio, slower, wild, position):
    ratios = [ratio] * 11
    ratios.insert(position, wild)
    answers = {is_slower(ratios[:seen], THRESHOLD, 1) for seen in range(len(ratios) + 1)}
    assert answers == {None, slower}


def test_equal_cost_raises_no_alarm_under_noise_and_outliers():
    assert not any(Verdict.REGRESSION in run for run in verdicts(1, 0.03, wild=0.1, cases=10))


def test_a_true_slowdown_is_caught_under_noise_and_outliers():
    caught = Counter(map(frozenset, verdicts(1.2, 0.05, wild=0.1)))
    assert caught[frozenset([Verdict.REGRESSION])] >= 398


@pytest.mark.parametrize("cases", [1, 20])
def test_right_on_the_threshold_false_alarms_stay_within_the_risk(cases):
    runs = verdicts(1 + THRESHOLD, 0.02, cases=cases, runs=1000 // cases * 2)
    assert 0 < sum(Verdict.REGRESSION in run for run in runs) <= RISK * len(runs)


def test_a_gain_is_named_only_when_it_is_steady():
    assert verdicts(0.7, 0.02, runs=1) == [{Verdict.FASTER}]
    assert verdicts(0.98, 0.02, runs=1) == [{Verdict.NO_SLOWER}]


def test_the_budget_or_a_split_vote_leaves_it_inconclusive():
    [hurried] = race(lambda pairs, _: [2.0], budget=4)
    assert (hurried.verdict, len(hurried.ratios)) == (Verdict.INCONCLUSIVE, 3)
    turns = count()
    [torn] = race(lambda pairs, _: [1 + next(turns) % 2])
    assert (torn.verdict, len(torn.ratios)) == (Verdict.INCONCLUSIVE, MAX_PROCESSES)
