import zipfile

from hatchling.builders.wheel import WheelBuilder

from tests.helpers import ROOT


def test_the_wheel_holds_the_shipped_settings_with_their_notice(tmp_path):
    (path,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(path) as wheel:
        (notice,) = [wheel.read(name).decode() for name in wheel.namelist() if name.endswith("/licenses/NOTICE")]
        assert wheel.read("rl_zoo/hyperparams/ppo.yml") == (ROOT / "hyperparams" / "ppo.yml").read_bytes()
    assert "Copyright (c) 2019 Antonin RAFFIN" in notice and "Permission is hereby granted" in notice
