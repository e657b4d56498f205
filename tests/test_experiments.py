from dataclasses import replace

import pytest
import torch

from rlcourse.cli import main
from rlcourse.experiments import dqn_ablation, load_record
from rlcourse.experiments.experiment import plain
from rlcourse.experiments.records import EXPERIMENTS, find


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_a_record_has_the_settings_that_the_code_has_now(name):
    record, experiment = load_record(name), find(name)
    assert record["settings"] == plain(experiment.variants), record["command"]
    assert record["seeds"] == list(experiment.seeds)


def test_the_command_writes_a_record_that_opens(tmp_path, monkeypatch):
    short = replace(dqn_ablation.PLAIN, steps=96)
    monkeypatch.setattr(
        dqn_ablation, "EXPERIMENT", replace(find("dqn-ablation"), variants={"short": short})
    )
    options = ["--out", str(tmp_path / "r.json"), "--seeds", "1", "2", "--jobs", "1"]
    main(["experiment", "dqn-ablation", *options])
    record = load_record(tmp_path / "r.json")
    assert (record["format_version"], record["seeds"]) == (1, [1, 2])
    assert record["command"] == "rlcourse experiment dqn-ablation --seeds 1 2"
    assert record["results"]["short"]["validation_returns"].shape == (2, 6)


def test_the_command_overwrites_nothing(tmp_path, capsys):
    (tmp_path / "r.json").write_text("mine")
    with pytest.raises(SystemExit):
        main(["experiment", "dqn-ablation", "--out", str(tmp_path / "r.json")])
    assert "exists already" in capsys.readouterr().err
    assert (tmp_path / "r.json").read_text() == "mine"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "damaged"),
        ("[]", "damaged"),
        ('{"format_version": 1, "resu', "damaged"),
        ('{"format_version": 1, "results": {"a": {"b": [1, null]}}}', "b holds something other"),
        ('{"format_version": 2}', "format version 2.*Upgrade"),
    ],
)
def test_a_bad_record_gets_a_clear_error(tmp_path, text, message):
    (tmp_path / "r.json").write_text(text)
    with pytest.raises(ValueError, match=message):
        load_record(tmp_path / "r.json")


@pytest.mark.slow
@pytest.mark.parametrize("game", ["pong", "breakout"])
def test_a_game_trains_and_is_tested_again_from_its_checkpoint(tmp_path, capsys, game):
    command = ["train", game, "--out", str(tmp_path), "--smoke", "--device", "cpu"]
    main(command)
    first = (tmp_path / "results.json").read_text()
    record = load_record(tmp_path / "results.json")
    assert record["results"][game]["validation_returns"].shape == (1, 2)
    assert record["command"] == f"rlcourse train {game} --seeds 0 --smoke"
    saved = torch.load(tmp_path / "checkpoint.pt", weights_only=True)["tensors"]
    assert saved["learner.adam_steps"] > 0 and saved["replay.frames"].element_size() == 1
    with pytest.raises(SystemExit):
        main(command)
    assert "finished run" in capsys.readouterr().err
    (tmp_path / "results.json").unlink()
    main(command)
    assert (tmp_path / "results.json").read_text() == first
