import json

from eqa_lab.bench.timing import compare_durations, compare_rates


def test_budget_is_not_reported_as_a_peer(eqa):
    status, stdout, _ = eqa("bench", "parser", "--json")
    rows = json.loads(stdout)["rows"]
    assert status == 0
    assert {(row["peer"], row["peer_name"], row["ratio"], row["budget"]) for row in rows} == {
        (None, None, None, 100)
    }


def test_ratio_above_one_means_faster_than_the_peer():
    assert compare_durations("duration", 1.0, 4.0, "peer").ratio == 4
    assert compare_rates("rate", 4.0, 1.0, "peer", "frames/s").ratio == 4
