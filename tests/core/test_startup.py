import subprocess
import sys


def test_a_script_imports_no_compiler_and_keeps_torch_as_it_is(tmp_path):
    script = (
        "import sys, torch; from rl_zoo.sb3 import A2C; before = dict(vars(torch.optim.Optimizer)); "
        "A2C('MlpPolicy', 'CartPole-v1').learn(10).save('agent'); "
        "print('torch._dynamo' in sys.modules, before == dict(vars(torch.optim.Optimizer)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True) == "False True\n"
