"""A recurrent policy's LSTM over sequences that are laid end to end."""

import torch
from torch import Tensor, nn


class SequenceLstm(nn.Module):
    """Says in torch what the engine's layer does. It runs only to trace that layer, and to check it."""

    def __init__(self, lstm: nn.LSTM) -> None:
        super().__init__()
        self.lstm = lstm

    def forward(self, features: Tensor, starts: Tensor, memory: Tensor) -> Tensor:
        """The (rows, layers, 2, size) hidden and cell states after each row.

        :param starts: a column, which is positive where a row starts a sequence. The first row always does.
        :param memory: in the shape of the result, the states from which such a row starts
        """
        results: list[Tensor] = []
        for index, step in enumerate(features):
            before = memory[index].detach() if index == 0 or starts[index] > 0 else results[-1]
            _, after = self.lstm(step[None], (before[:, 0].contiguous(), before[:, 1].contiguous()))
            results.append(torch.stack(after, dim=1))
        return torch.stack(results)
