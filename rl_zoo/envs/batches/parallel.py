"""A PettingZoo parallel env as a batch, with a slot for each agent that it can have."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

from rl_zoo.core.errors import BadValue
from rl_zoo.envs.batches.base import EnvBatch, Info, Outcome, Start, Stepped, unpacked
from rl_zoo.envs.vector.mistakes import EnvFault, check_reset

# The keys in an agent's info for its name and, in one info as a game ends, for that game's result.
AGENT, GAME = "pettingzoo_agent", "pettingzoo_game"


class ParallelBatch(EnvBatch):
    """An agent's slot is idle before the agent joins and after it finishes. A game goes on while it has agents."""

    may_idle = is_repeatable = True
    saved = ("playing", "returns", "successes", "steps")

    def inspect(self) -> None:
        if hasattr(self.env, "agent_iter"):
            raise BadValue(
                "it is a turn-based (AEC) PettingZoo env. Give its parallel_env, or for two players: "
                "--env PettingZoo-v0 --env-kwargs game:package.module.env"
            )
        self.agents = list(getattr(self.env, "possible_agents", ()))
        if not self.agents:
            raise BadValue("it must list all its agents in possible_agents.")
        self.size, first = len(self.agents), self.agents[0]
        self.observation_space, self.action_space = self.env.observation_space(first), self.env.action_space(first)
        for kind, space in (("observation_space", self.observation_space), ("action_space", self.action_space)):
            for agent in self.agents:
                if (other := getattr(self.env, kind)(agent)) != space:
                    raise BadValue(
                        f"its agents share one policy, but {first} has the {kind} {space} and {agent} has {other}. "
                        "Pad them to one space, as SuperSuit's pad_observations_v0 and pad_action_space_v0 do."
                    )
        self._begin()

    def _begin(self) -> None:
        # The last observation of each agent in play, and what each agent of this game has earned.
        self.playing: dict[int, Any] = {}
        self.returns: dict[int, float] = {}
        self.successes: dict[int, bool] = {}
        self.steps = 0

    def _entry(self, values: Any, slot: int, name: str) -> Any:
        if not isinstance(values, Mapping) or self.agents[slot] not in values:
            raise EnvFault(f"no {name} for {self.agents[slot]}", "Give a dict with one for each agent in play.", slot)
        return values[self.agents[slot]]

    def _info(self, slot: int, observation: Any, infos: Any) -> Info:
        info = {**deepcopy(infos.get(self.agents[slot], {})), AGENT: self.agents[slot]}
        info.pop("episode", None)
        if isinstance(observation, Mapping) and "action_mask" in observation:
            info["action_mask"] = observation["action_mask"]
        return info

    def _admit(self, observations: Any, infos: Any, finished: Mapping[Any, Any]) -> dict[int, Start]:
        """Start the episodes of the agents that have just joined."""
        starts = {}
        for agent in self.env.agents:
            if agent not in self.agents:
                raise EnvFault(f"the new agent {agent}", "List all its agents in possible_agents.")
            if (slot := self.agents.index(agent)) not in self.playing and not finished.get(agent):
                observation = self.playing[slot] = deepcopy(self._entry(observations, slot, "observation"))
                starts[slot] = Start(observation, self._info(slot, observation, infos))
        return starts

    def reset(self, seed: int | None, options: Info | None) -> dict[int, Start]:
        self._begin()
        result = check_reset(self.env.reset(seed=seed, **({"options": options} if options else {})))
        if not (starts := self._admit(result[0], result[1], {})):
            raise EnvFault("no agents after reset()", "List those in play in self.agents.")
        return starts

    def _outcome(self, slot: int, result: Any) -> Outcome:
        observations, rewards, terminations, truncations, infos = result
        agent = self.agents[slot]
        terminated = bool(self._entry(terminations, slot, "termination"))
        truncated = bool(self._entry(truncations, slot, "truncation"))
        if not (terminated or truncated or agent in self.env.agents):
            advice = "An agent leaves self.agents in the step in which it is terminated or truncated."
            raise EnvFault(f"no end to the episode of {agent}, which has left,", advice, slot)
        # Nothing is learnt from the observation after a termination, so an env may leave it out.
        if not terminated or agent in observations:
            self.playing[slot] = deepcopy(self._entry(observations, slot, "observation"))
        try:
            reward = float(self._entry(rewards, slot, "reward"))
        except (TypeError, ValueError):
            raise EnvFault(f"the reward {rewards[agent]!r} to {agent}", "A reward is one number.", slot) from None
        return Outcome(self.playing[slot], reward, terminated, truncated, self._info(slot, self.playing[slot], infos))

    def _result(self, is_capped: bool) -> Info:
        """The game as one episode, in the form of an info."""
        return {
            "episode": {"r": round(sum(self.returns.values()) / len(self.returns), 6), "l": self.steps},
            "is_success": all(self.successes.values()) if self.successes else None,
            "capped": is_capped,
            "agents": self.size,
        }

    def step(self, actions: list[Any]) -> Stepped:
        result = self.env.step({self.agents[slot]: actions[slot] for slot in sorted(self.playing)})
        observations, _, terminations, truncations, infos = unpacked(
            result, "observations, rewards, terminations, truncations, infos"
        )
        outcomes = {slot: self._outcome(slot, result) for slot in sorted(self.playing)}
        self.steps += 1
        for slot, outcome in outcomes.items():
            self.returns[slot] = self.returns.get(slot, 0.0) + outcome.reward
            if outcome.info.get("is_success") is not None:
                self.successes[slot] = bool(outcome.info["is_success"])
            if outcome.terminated or outcome.truncated:
                del self.playing[slot]
        finished = {agent: terminations.get(agent) or truncations.get(agent) for agent in self.env.agents}
        starts = self._admit(observations, infos, finished)
        if self.playing and self.steps != self.options.cap:
            return outcomes, starts
        for slot in self.playing.keys() & outcomes.keys():
            outcomes[slot] = outcomes[slot]._replace(truncated=True, info={**outcomes[slot].info, "capped": True})
        outcomes[min(outcomes)].info[GAME] = self._result(is_capped=bool(self.playing))
        return outcomes, self.reset(None, None)
