"""SB3's NatureCNN on the kernels, with its work shared between threads."""

from typing import Any

import numpy as np
import torch
from stable_baselines3.common.torch_layers import NatureCNN
from torch import Tensor, nn

from rl_zoo.algos.compiled.networks.binding import FlatParameters
from rl_zoo.algos.compiled.networks.features import VectorFeatures
from rl_zoo.algos.compiled.tracing.builder import array_of
from rl_zoo.algos.compiled.tracing.network import N_EXAMPLES
from rl_zoo.engine.jit import aligned_zeros
from rl_zoo.engine.linalg.matmul import ALL_LIVE, matmul
from rl_zoo.engine.nn import convolution
from rl_zoo.engine.thread_pool import ThreadPool

# Waking a thread takes about as long as one image does.
_IMAGES_PER_THREAD = 2
KERNELS = (convolution.forward, convolution.backward, matmul)


class CnnFeatures:
    """Runs before the traced network, whose inputs are the CNN's features."""

    has_weights = True

    def __init__(self, network: Any, parameters: FlatParameters, capacity: int) -> None:
        extractor, shape = network.features_extractor, network.observation_space.shape
        self.shape, self.n_inputs = shape, int(np.prod(shape))
        self.pool = ThreadPool(torch.get_num_threads())
        self.parameters = parameters
        self.convolutions, self.linear = list(extractor.cnn[:-1:2]), extractor.linear[0]
        weights = [(array_of(module.weight), array_of(module.bias)) for module in (*self.convolutions, self.linear)]
        self.matrix, self.bias = weights.pop()
        self.filters = [filters for filters, _ in weights]
        self.packed = [np.full_like(filters, np.nan) for filters in self.filters]
        shapes = [(module.out_channels, module.kernel_size[0], module.stride[0]) for module in self.convolutions]
        self.layers, n_activations, n_gradients = convolution.make_layers(shape, shapes, [bias for _, bias in weights])
        self.activations = aligned_zeros(capacity, n_activations)
        self.flat = aligned_zeros(capacity, self.linear.in_features)
        # Each thread has its own.
        self.pixels = aligned_zeros(self.pool.size, self.n_inputs)
        self.deltas = aligned_zeros(self.pool.size, n_activations)
        self.sums = aligned_zeros(self.pool.size, n_gradients)
        self.grad_flat = aligned_zeros(self.pool.size, capacity, self.linear.in_features)

    def _views(self, flat: np.ndarray, module: Any) -> tuple[np.ndarray, np.ndarray]:
        return self.parameters.view(flat, module.weight), self.parameters.view(flat, module.bias)

    def examples(self) -> np.ndarray:
        return np.random.default_rng(0).random((N_EXAMPLES, len(self.bias)), np.float32)

    def extract(self, extractor: nn.Module, rows: Tensor) -> Tensor:
        return rows

    def _repack_if_changed(self) -> None:
        # A callback or a load may write to the weights at any time, and comparing is far quicker than packing.
        if not all(map(np.array_equal, self.filters, self.packed)):
            convolution.pack_weights(self.layers, self.filters)
            self.packed = [filters.copy() for filters in self.filters]

    def __call__(self, observations: np.ndarray) -> np.ndarray:
        self._repack_if_changed()
        n = len(observations)
        images = self.images = np.ascontiguousarray(observations, np.uint8).reshape(n, -1)
        self.batch_slices = list(enumerate(self.pool.split(n, _IMAGES_PER_THREAD)))
        self.unit_slices = self.pool.split(len(self.matrix), 1 if len(self.batch_slices) > 1 else len(self.matrix))

        def convolve(job: tuple[int, slice]) -> None:
            thread, rows = job
            convolution.forward(self.layers, images[rows], self.pixels[thread], self.activations[rows], self.flat[rows])

        self.pool.map(convolve, self.batch_slices)
        # Transposed, so that the large matrix is read once, as it lies.
        units = np.empty((len(self.matrix), n), np.float32)
        self.pool.map(
            lambda part: matmul(0, self.matrix[part], False, self.flat[:n], True, units[part], ALL_LIVE),
            self.unit_slices,
        )
        self.out = np.maximum(np.add(units.T, self.bias, order="C"), 0)
        return self.out

    def backward(self, delta: np.ndarray) -> None:
        """Set the gradients from `delta`, the loss's gradient at the last call's result."""
        n, gradients = len(delta), self.parameters.gradients
        grad_matrix, grad_bias = self._views(gradients, self.linear)
        grad_units = np.ascontiguousarray((delta * (self.out > 0)).T)
        grad_units.sum(axis=1, out=grad_bias)

        def through_linear(job: tuple[int, slice]) -> None:
            thread, part = job
            matmul(0, grad_units[part], False, self.flat[:n], False, grad_matrix[part], ALL_LIVE)
            matmul(0, grad_units[part], True, self.matrix[part], False, self.grad_flat[thread, :n], ALL_LIVE)

        def through_convolutions(job: tuple[int, slice]) -> None:
            thread, rows = job
            grad_flat = self.grad_flat[0, rows]
            for other in self.grad_flat[1 : len(self.unit_slices), rows]:
                grad_flat += other
            scratch = (self.deltas[thread], self.sums[thread])
            convolution.backward(
                self.layers, self.images[rows], self.pixels[thread], self.activations[rows], grad_flat, *scratch
            )

        self.pool.map(through_linear, list(enumerate(self.unit_slices)))
        self.pool.map(through_convolutions, self.batch_slices)
        targets = [self._views(gradients, module) for module in self.convolutions]
        convolution.unpack_gradients(self.layers, self.sums[: len(self.batch_slices)].sum(axis=0), targets)


def make_features(network: Any, parameters: FlatParameters, capacity: int) -> Any:
    """A CnnFeatures or VectorFeatures, whichever does the work of the network's features extractor."""
    is_cnn = type(network.features_extractor) is NatureCNN
    return CnnFeatures(network, parameters, capacity) if is_cnn else VectorFeatures(network, capacity)
