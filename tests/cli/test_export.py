from pathlib import Path

import pytest

from tilecode_rl import Sarsa, export


@pytest.fixture
def agent(cli):
    agent = Sarsa("MountainCar-v0", preset=None, n_tilings=2, n_tiles=3, seed=0).learn(500)
    agent.save("car.npz")
    return agent


def test_the_command_writes_what_the_function_does(cli, agent):
    report = export(agent, "python/car.h")
    printed = cli("export car.npz --out car.h").stdout
    assert Path("car.h").read_bytes() == report.path.read_bytes()
    assert printed.startswith(f"Wrote car.h: {report.nbytes:,} bytes, exact")
    assert printed.endswith("Nothing was scored.\n")


def test_a_users_environment_is_scored_before_and_after(cli):
    cli.json("train hall:Corridor-v0 --steps 2000 --seed 0 --out run")
    result = cli.json("export run --out hall.h --max-bytes 8192 --env hall:Corridor-v0")
    assert result["bytes"] <= 8192
    assert result["before"]["mean_return"] == result["after"]["mean_return"] == -8


def test_refusals_lose_nothing(cli, agent):
    saved = Path("car.npz").read_bytes()
    Path("own.h").write_text("int pump;")
    assert "names no format" in cli.refusal("export car.npz --out car.npz")
    assert "--overwrite" in cli.refusal("export car.npz --out own.h")
    assert "--max-bytes" in cli.refusal("export car.npz --out car.h --max-bytes lots")
    assert (Path("car.npz").read_bytes(), Path("own.h").read_text()) == (saved, "int pump;")
    assert not Path("car.h").exists()
