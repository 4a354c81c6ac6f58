"""Reaching into a simulator: pushing a PyBullet body, and scaling masses, frictions and other parameters."""

from inspect import getattr_static
from typing import Any

import numpy as np

from rl_zoo.core.errors import BadValue, did_you_mean

_GRAVITY = 9.8
# The attributes that `mass` stands for in Gymnasium's classic control envs.
_MASS_ATTRIBUTES = ("masscart", "masspole", "m", "LINK_MASS_1", "LINK_MASS_2")


def body_of(part: Any) -> int:
    """The number of the PyBullet body that a robot's part or joint belongs to."""
    return int(part.bodies[part.bodyIndex])


def _bullet_links(env: Any) -> dict[str, tuple[int, int]]:
    """The body and link number of each part of the robot, which exists from the first reset on."""
    parts = getattr(getattr(env, "robot", None), "parts", None) or {}
    return {name: (body_of(part), part.bodyPartIndex) for name, part in parts.items() if name != "floor"}


def describe_robot(env: Any) -> tuple[list[str], float]:
    """The parts that a force can move, the main one first, and the robot's weight in newtons."""
    links = _bullet_links(env)
    masses = {name: mass for name, link in links.items() if (mass := env._p.getDynamicsInfo(*link)[0]) > 0}
    main = [name for name, part in env.robot.parts.items() if part is env.robot.robot_body and name in masses]
    return list(dict.fromkeys([*main, *masses])), sum(masses.values()) * _GRAVITY


def push(env: Any, part: str, force: list[float]) -> None:
    """Apply a force to a part's centre of mass, in the world's axes. It lasts for the next step."""
    link = env.robot.parts[part]
    env._p.applyExternalForce(body_of(link), link.bodyPartIndex, force, link.get_position(), env._p.WORLD_FRAME)


def _chosen(parts: dict[str, Any], part: str) -> list[Any]:
    if part and part not in parts:
        raise BadValue(f"there is no part '{part}'.{did_you_mean(part, parts)} The parts are: {', '.join(parts)}.")
    return [parts[part]] if part else list(dict.fromkeys(parts.values()))


def _scale_bullet(env: Any, quantity: str, part: str, factor: float) -> None:
    for link in _chosen(_bullet_links(env), part):
        mass, friction, inertia = env._p.getDynamicsInfo(*link)[:3]
        if quantity == "friction":
            env._p.changeDynamics(*link, lateralFriction=friction * factor)
        elif mass > 0:
            env._p.changeDynamics(*link, mass=mass * factor, localInertiaDiagonal=np.multiply(inertia, factor).tolist())


def _scale_mujoco(env: Any, quantity: str, part: str, factor: float) -> None:
    import mujoco

    model = env.model
    bodies = _chosen({model.body(index).name: index for index in range(model.nbody)}, part)
    if quantity == "friction":
        model.geom_friction[np.isin(model.geom_bodyid, bodies)] *= factor
    else:
        model.body_mass[bodies] *= factor
        model.body_inertia[bodies] *= factor
        mujoco.mj_setConst(model, env.data)


def _scale_attributes(env: Any, name: str, factor: float) -> None:
    numbers = [key for key in dir(env) if not key.startswith("_") and isinstance(getattr_static(env, key, None), float)]
    masses = [key for key in _MASS_ATTRIBUTES if key in numbers]
    # CartPole works these out once, from the others.
    derived = ("total_mass", "polemass_length") if "polemass_length" in numbers else ()
    known = [*(["mass"] if masses else []), *(key for key in numbers if key not in derived)]
    if name not in known:
        known += ["mass", "friction", "mass.PART", "friction.PART"] if _simulator(env) else []
        raise BadValue(f"the env has no such parameter.{did_you_mean(name, known)} It has: {', '.join(known)}.")
    for key in [name] if name in numbers else masses:
        setattr(env, key, getattr(env, key) * factor)
    if derived:
        env.total_mass, env.polemass_length = env.masspole + env.masscart, env.masspole * env.length


def _simulator(env: Any) -> Any:
    return _scale_bullet if _bullet_links(env) else _scale_mujoco if hasattr(env, "init_qpos") else None


def scale_parameter(env: Any, name: str, factor: float) -> None:
    """Multiply a parameter of an unwrapped env that has been reset. The change outlasts later resets.

    :param name: `mass` or `friction`, of the whole robot or as `mass.PART`; or an attribute that holds a float
    """
    quantity, _, part = name.partition(".")
    if quantity in ("mass", "friction") and (scale := _simulator(env)):
        scale(env, quantity, part, factor)
    else:
        _scale_attributes(env, name, factor)
