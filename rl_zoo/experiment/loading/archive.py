"""Model zips: written so that plain SB3 loads them, and read without running pickled code."""

import ast
import base64
import contextlib
import hashlib
import io
import json
import pickle
import re
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.save_util import json_to_data, recursive_getattr

from rl_zoo.algos.policies import adapt
from rl_zoo.config.run_config import RunConfig
from rl_zoo.config.settings import plain, read_setting
from rl_zoo.core import files, signing
from rl_zoo.core.errors import BadValue, NotFinite, ZooError, describe
from rl_zoo.core.signing import NeedsTrust
from rl_zoo.core.spaces import Parts, parts_of
from rl_zoo.core.state.safe_pickle import read_value
from rl_zoo.envs.vector.normalization import Statistics, get_statistics, read_statistics
from rl_zoo.runs.run_dir import RunDir

# SB3 ignores this extra member. Inside the zip, the statistics can never belong to another moment than the weights.
_STATISTICS = "normalization.npz"
# The settings by which they are applied, for when the zip is taken out of its run.
_NORMALIZER = "normalization.json"
_NORMALIZER_KEYS = ("norm_obs", "norm_reward", "clip_obs", "clip_reward", "epsilon", "gamma", "norm_obs_keys")
_CLASS = re.compile(r"<class '([\w.]+)'>")


def _is_finite(tensor: torch.Tensor) -> bool:
    # On a busy machine, torch's threads can wait a second for each other.
    if tensor.is_cpu and tensor.dtype == torch.float32:
        return bool(np.isfinite(tensor.detach().numpy()).all())
    return bool(tensor.isfinite().all())


def check_weights(model: BaseAlgorithm) -> None:
    tensors = [
        *model.policy.state_dict().values(),
        *(recursive_getattr(model, name) for name in model._get_torch_save_params()[1]),
    ]
    if not all(tensor is None or _is_finite(tensor) for tensor in tensors):
        raise NotFinite(
            f"The weights became NaN or infinite by step {model.num_timesteps:,}, and were not saved. "
            "Try a lower learning_rate, or `normalize: true`."
        )


def divergence(model: BaseAlgorithm, error: BaseException) -> str | None:
    """Ruined weights show first as an odd error in torch, or as a NaN from the env."""
    try:
        check_weights(model)
    except NotFinite as diverged:
        return str(diverged)
    if isinstance(error, ValueError) and re.search(r"of distribution .* found invalid values", str(error)):
        return (
            f"The weights grew until the policy's outputs overflowed, by step {model.num_timesteps:,}, "
            "and were not saved. Try a lower learning_rate, or `normalize: true`."
        )
    return None


def _digest(members: dict[str, bytes]) -> bytes:
    """What a zip's signature covers. The signature is the zip's comment, which SB3 ignores."""
    return signing.canonical({name: hashlib.sha256(content).hexdigest() for name, content in members.items()})


def save_model(model: BaseAlgorithm, run: RunDir, path: Path) -> None:
    """Write the zip, and beside it the pickle that `VecNormalize.load` reads."""
    check_weights(model)
    content = io.BytesIO()
    model.save(content)
    if (normalizer := model.get_vec_normalize_env()) is not None:
        with zipfile.ZipFile(content, "a") as archive:
            with archive.open(_STATISTICS, "w") as member:
                np.savez(member, allow_pickle=False, **get_statistics(normalizer))
            settings = {key: getattr(normalizer, key) for key in _NORMALIZER_KEYS}
            archive.writestr(_NORMALIZER, json.dumps(settings, default=float))
        files.write_bytes(run.statistics(path), pickle.dumps(normalizer))
    with zipfile.ZipFile(content, "a") as archive:
        archive.comment = signing.sign(_digest({name: archive.read(name) for name in archive.namelist()})).encode()
    files.write_bytes(path, content.getvalue())


def _readable(text: Any) -> Any:
    """An entry of a pickled dict, from the text that SB3 writes beside the pickle."""
    if not isinstance(text, str):
        return text
    if match := _CLASS.fullmatch(text):
        return match[1].replace("torch.nn.modules.activation.", "torch.nn.")
    return ast.literal_eval(_CLASS.sub(r"'import:\1'", text)) if re.search(r"[<({\[]", text) else text


class Archive:
    """A saved model of SB3, from any release."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            with zipfile.ZipFile(path) as archive:
                self.members = {name: archive.read(name) for name in archive.namelist()}
                self._signature = archive.comment.decode(errors="replace")
            self.data: dict[str, Any] = json.loads(self.members["data"])
            if "policy.pth" not in self.members:
                raise KeyError("policy.pth")
        except (zipfile.BadZipFile, KeyError, ValueError) as error:
            raise ZooError(
                f"{path} is not a whole SB3 model ({describe(error)}). Try another of the run's models."
            ) from None

    def is_trusted(self, trust: bool) -> bool:
        """Whether the zip's code may run: the user made it, has trusted it before, or does so now."""
        content = _digest(self.members)
        if signing.is_trusted(content, self._signature):
            return True
        if trust:
            signing.remember(content)
        return trust

    def tensors(self, name: str, trust: bool) -> Any:
        def load(weights_only: bool) -> Any:
            return torch.load(io.BytesIO(self.members[f"{name}.pth"]), map_location="cpu", weights_only=weights_only)

        with contextlib.suppress(pickle.UnpicklingError):
            return load(weights_only=True)
        if not self.is_trusted(trust):
            raise NeedsTrust(self.path, [f"pickled code in {name}.pth, which holds more than tensors"])
        return load(weights_only=False)

    def _policy_kwargs(self, to_train: bool) -> dict[str, Any] | None:
        saved = self.data.get("policy_kwargs", {})
        try:
            return {
                key: _readable(value) if ":serialized:" in saved else value
                for key, value in saved.items()
                if not key.startswith(":") and (to_train or not key.startswith("optimizer_"))
            }
        except (ValueError, SyntaxError):
            return None

    def describe_policy(self, config: RunConfig, *, to_train: bool = True) -> RunConfig:
        """`config` with the policy settings found in the zip, which for a foreign model are the ones to believe."""
        arguments = self._policy_kwargs(to_train)
        if arguments is None and self.is_trusted(config.trust):
            try:
                arguments = plain(json_to_data(json.dumps({"arguments": self.data["policy_kwargs"]}))["arguments"])
            except (BadValue, KeyError, ImportError) as error:
                raise ZooError(f"The policy settings in {self.path} can't be loaded: {describe(error)}") from None
        if arguments is None:
            if isinstance(config.hyperparams.get("policy_kwargs"), dict):
                return config
            raise NeedsTrust(self.path, ["pickled objects in its policy_kwargs, which no config describes"])
        # SB3 adds these itself: the first from `use_sde`, the optimiser's for A2C and QR-DQN.
        arguments = {key: value for key, value in arguments.items() if key not in ("use_sde", "device")}
        if arguments.get("sde_net_arch", ()) is None:
            del arguments["sde_net_arch"]
        settings = {"policy_kwargs": read_setting("policy_kwargs", arguments, str(self.path))}
        if self.data.get("use_sde") or "use_sde" in config.hyperparams:
            settings["use_sde"] = bool(self.data.get("use_sde"))
        return config.with_hyperparams(**settings)

    @property
    def has_statistics(self) -> bool:
        return _STATISTICS in self.members

    @property
    def normalizer_settings(self) -> dict[str, Any] | None:
        """Those of the statistics inside the zip. Early zips of ours lack them."""
        return json.loads(self.members[_NORMALIZER]) if _NORMALIZER in self.members else None

    @property
    def was_normalized(self) -> bool | None:
        """Whether it trained under VecNormalize. Only a trained on-policy model says so outright."""
        if "buffer_size" in self.data or not self.data.get("num_timesteps") or "_last_original_obs" not in self.data:
            return None
        return self.data["_last_original_obs"] is not None

    def observation(self, name: str) -> Parts | None:
        """`_last_obs` or `_last_original_obs`, if the zip holds it as arrays."""
        entry = self.data.get(name)
        if not isinstance(entry, dict) or ":serialized:" not in entry:
            return None
        parts = parts_of(read_value(base64.b64decode(entry[":serialized:"])))
        return parts if all(isinstance(part, np.ndarray) for part in parts.values()) else None

    def checkpoint_file(self, kind: str) -> Path:
        """The pickle that SB3's CheckpointCallback saves with this zip: its `vecnormalize` or `replay_buffer`."""
        prefix, step = re.fullmatch(r"(.*?)(_\d+_steps)?", self.path.stem).groups("")  # type: ignore[union-attr]
        return self.path.with_name(f"{prefix}_{kind}{step}.pkl")

    def steps_apart(self, statistics: Path) -> int:
        """How far the steps that a VecNormalize pickle has counted are from those that the model was trained for."""
        return abs(round(float(read_statistics(statistics)["return.count"])) - self.data.get("num_timesteps", 0))

    def statistics_files(self, env_name: str) -> list[Path]:
        """The VecNormalize pickles beside the zip, if it needs one: that of its own moment before shared ones."""
        run, own = RunDir(self.path.parent), self.checkpoint_file("vecnormalize")
        if self.has_statistics or (self.was_normalized is False and not run.exists()):
            return []
        candidates = (
            own,
            # RL Baselines3 Zoo keeps one file for all the models of a run.
            run.path / (run.env_name if run.exists() else env_name) / "vecnormalize.pkl",
            run.path / self.path.stem / "vecnormalize.pkl",
            run.path / "vecnormalize.pkl",
            run.path / "vec_normalize.pkl",
        )
        found = list(filter(Path.exists, dict.fromkeys(candidates)))
        return found if len(found) < 2 or own in found or run.exists() else sorted(found, key=self.steps_apart)

    def statistics_file(self, env_name: str) -> Path | None:
        return next(iter(self.statistics_files(env_name)), None)

    @property
    def env_format(self) -> int:
        """1 if it takes a Box of integers for continuous actions, as plain SB3 and our earlier releases do."""
        saved = self.data.get("action_space", {})
        return 1 if "low" in saved and "float" not in str(saved.get("dtype", "float")) else 2

    def key_orders(self) -> dict[str, list[str]]:
        """The order of a Dict observation's keys, from the text that SB3 writes beside the pickled space."""
        text = str(self.data.get("observation_space", {}).get("spaces", ""))
        keys = re.findall(r"'([^']+)'[:,] (?:Box|Discrete|MultiDiscrete|MultiBinary)\(", text)
        return {"agent": keys} if keys else {}

    def statistics(self, env_name: str) -> Statistics:
        if self.has_statistics:
            with np.load(io.BytesIO(self.members[_STATISTICS]), allow_pickle=False) as saved:
                return dict(saved)
        if path := self.statistics_file(env_name):
            return read_statistics(path)
        run = RunDir(self.path.parent)
        if run.exists():
            problem = f"{run.path / run.env_name / 'vecnormalize.pkl'} is missing."
        elif self.was_normalized is False:
            problem = "it was trained on raw observations. Add: -params normalize:false"
        else:
            problem = (
                f"{run.path / 'vecnormalize.pkl'} is missing. Put them there or, "
                "if its observations were raw, add: -params normalize:false"
            )
        raise ZooError(f"{self.path} is used with `normalize`, but there are no statistics: {problem}")

    def load_policy(self, model: BaseAlgorithm, trust: bool) -> None:
        saved, wanted = self.tensors("policy", trust), model.policy.state_dict()
        weights = {}
        for name, tensor in wanted.items():
            # SB3 1.7 gave the shared extractor two more names, and sb3-contrib 1.7 renamed ARS's layer.
            older = re.sub(r"^(pi|vf)_features_extractor", "features_extractor", name).replace(
                "action_net.0.", "action_net."
            )
            weights[name] = saved.get(name, saved.get(older))
            if weights[name] is None or weights[name].shape != tensor.shape:
                found = "none" if weights[name] is None else tuple(weights[name].shape)
                raise ZooError(
                    f"{self.path} does not fit: the spaces or the network differ. The policy needs {name} of shape "
                    f"{tuple(tensor.shape)}, and the file has {found}. "
                    "Use the algorithm, env, wrappers and policy_kwargs it was trained with."
                )
        if len(saved) > len(wanted):
            raise ZooError(
                f"{self.path} holds layers that this policy lacks, such as {min(saved.keys() - wanted.keys())}. "
                "Use the policy it was trained with."
            )
        model.policy.load_state_dict(weights)
        adapt(model.policy).update_model(model, self.data)

    def _load_own_networks(self, model: BaseAlgorithm, trust: bool) -> None:
        """The networks that a user's algorithm has beside its policy. SB3 pickles those that it is not told of."""
        for name, part in vars(model).items():
            if not isinstance(part, torch.nn.Module) or part in model.policy.modules():
                continue
            if f"{name}.pth" in self.members:
                part.load_state_dict(self.tensors(name, trust))
            elif name in self.data:
                if not self.is_trusted(trust):
                    raise NeedsTrust(self.path, [f"the pickled network {name}"])
                part.load_state_dict(json_to_data(json.dumps({name: self.data[name]}))[name].state_dict())

    def load_training_state(self, model: BaseAlgorithm, trust: bool) -> None:
        """Other networks, the optimisers' moments and the learned entropy coefficient. The new run's rates stay."""
        self._load_own_networks(model, trust)
        state_names, variable_names = model._get_torch_save_params()
        for name in state_names:
            optimizer = recursive_getattr(model, name)
            if isinstance(optimizer, torch.optim.Optimizer) and f"{name}.pth" in self.members:
                saved = self.tensors(name, trust)
                is_same_kind = all(
                    (key in saved["param_groups"][0]) == (key in optimizer.defaults)
                    for key in ("betas", "alpha", "momentum")
                )
                if is_same_kind and len(saved["state"]) == len(optimizer.param_groups[0]["params"]):
                    optimizer.load_state_dict({**optimizer.state_dict(), "state": saved["state"]})
        variables = self.tensors("pytorch_variables", trust) if "pytorch_variables.pth" in self.members else {}
        for name in variable_names:
            if variables.get(name) is not None and recursive_getattr(model, name).requires_grad:
                recursive_getattr(model, name).data.copy_(variables[name].data)
