import subprocess
import sys


def test_a_script_imports_no_compiler_and_keeps_torch_as_it_is(tmp_path):
    script = (
        "import sys, torch; from rl_zoo.sb3 import A2C; before = dict(vars(torch.optim.Optimizer)); "
        "A2C('MlpPolicy', 'CartPole-v1').learn(10).save('agent'); "
        "print('torch._dynamo' in sys.modules, before == dict(vars(torch.optim.Optimizer)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True) == "False True\n"


def test_an_atari_run_ends_with_no_list_of_leaks(tmp_path):
    flags = "train --algo a2c --env PongNoFrameskip-v4 -n 5 --eval-freq -1 --engine sb3 -params n_envs:1"
    done = subprocess.run(
        [sys.executable, "-m", "rl_zoo", *flags.split()], cwd=tmp_path, text=True, capture_output=True
    )
    assert done.returncode == 0 and "Finished" in done.stderr and "leaked" not in done.stderr
