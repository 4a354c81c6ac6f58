"""The wrappers that a config can name as `rl_zoo.wrappers.<Name>` or `rl_zoo3.wrappers.<Name>`."""

from sb3_contrib.common.wrappers import TimeFeatureWrapper

from rl_zoo.envs.wrappers.consoles import ActionSubset, ButtonCombinations, Crop, Grey, Resize, SelectObservation
from rl_zoo.envs.wrappers.extra_observations import ElapsedTimeWrapper, NoisyTVWrapper
from rl_zoo.envs.wrappers.general import (
    ActionNoiseWrapper,
    ActionSmoothingWrapper,
    ContinuousActions,
    DelayedRewardWrapper,
    FrameSkip,
    HistoryWrapper,
    HistoryWrapperObsDict,
    MaskVelocityWrapper,
    TruncatedOnSuccessWrapper,
    YAMLCompatResizeObservation,
)

__all__ = [
    "ActionNoiseWrapper",
    "ActionSmoothingWrapper",
    "ActionSubset",
    "ButtonCombinations",
    "ContinuousActions",
    "Crop",
    "DelayedRewardWrapper",
    "ElapsedTimeWrapper",
    "FrameSkip",
    "Grey",
    "HistoryWrapper",
    "HistoryWrapperObsDict",
    "MaskVelocityWrapper",
    "NoisyTVWrapper",
    "Resize",
    "SelectObservation",
    "TimeFeatureWrapper",
    "TruncatedOnSuccessWrapper",
    "YAMLCompatResizeObservation",
]
