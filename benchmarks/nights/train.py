"""One trial of a real night: a character MLP, trained on Python's own manual for a fixed time."""

import json
import math
import os
import sys
import time
from itertools import pairwise
from pydoc_data.topics import topics
from types import SimpleNamespace

import numpy as np

SECONDS, REPORTS = float(sys.argv[1]), 40
ACTIVATIONS = {
    "tanh": (np.tanh, lambda y: 1 - y * y),
    "relu": (lambda x: np.maximum(x, 0), lambda y: y > 0),
    "relu2": (lambda x: np.maximum(x, 0) ** 2, lambda y: 2 * np.sqrt(y)),
    "sigmoid": (lambda x: 1 / (1 + np.exp(-x)), lambda y: y * (1 - y)),
}

with open("settings.txt") as file:
    pairs = (line.split(" ", 1) for line in file)
    s = SimpleNamespace(**{name.strip("[]"): json.loads(value) for name, value in pairs})
random = np.random.default_rng(int(os.environ["LAB_SEED"]))
manual = " ".join(" ".join(topics.values()).split()).encode("ascii", "ignore")
alphabet, text = np.unique(np.frombuffer(manual, np.uint8), return_inverse=True)
places = np.arange(64, len(text))
held_out, training = places[places // 1000 % 10 == 0], places[places // 1000 % 10 > 0]
activate, slope = ACTIVATIONS[s.activation]


def drawn(rows: int, columns: int, scale: float) -> np.ndarray:
    return (scale * random.standard_normal((rows, columns))).astype(np.float32)


widths = [s.context * s.embedding, *[s.width] * s.depth, len(alphabet)]
table = drawn(len(alphabet), s.embedding, s.embedding_scale)
weights = [drawn(a, b, s.init_scale / math.sqrt(a)) for a, b in pairwise(widths)]
biases = [np.zeros(width, np.float32) for width in widths[1:]]
parameters = [table, *weights, *biases]
means, squares = ([np.zeros_like(each) for each in parameters] for _ in range(2))


def forward(at: np.ndarray, noise: float = 0) -> tuple[np.ndarray, list[np.ndarray], np.ndarray]:
    contexts = text[at[:, None] - np.arange(1, s.context + 1)]
    layers = [table[contexts].reshape(len(at), -1)]
    if noise:
        layers[0] += drawn(*layers[0].shape, noise)
    for weight, bias in zip(weights[:-1], biases[:-1], strict=True):
        layers.append(activate(layers[-1] @ weight + bias))
    logits = layers[-1] @ weights[-1] + biases[-1]
    odds = np.exp(logits - logits.max(1, keepdims=True))
    return contexts, layers, odds / odds.sum(1, keepdims=True)


def bits(at: np.ndarray) -> float:
    return float(-np.log2(forward(at)[2][np.arange(len(at)), text[at]] + 1e-9).mean())


def gradients() -> list[np.ndarray]:
    at = random.choice(training, s.batch)
    contexts, layers, error = forward(at, s.input_noise)
    error[np.arange(s.batch), text[at]] -= 1 - s.label_smoothing
    error = (error - s.label_smoothing / len(alphabet)) / s.batch
    of_weights, of_biases = [], []
    for weight, layer in zip(weights[::-1], layers[::-1], strict=True):
        of_weights.insert(0, layer.T @ error)
        of_biases.insert(0, error.sum(0))
        error = error @ weight.T * (1 if layer is layers[0] else slope(layer))
    of_table = np.zeros_like(table)
    np.add.at(of_table, contexts, error.reshape(*contexts.shape, -1))
    return [of_table, *of_weights, *of_biases]


def update(step: int, progress: float) -> None:
    rate = s.lr * min(1, (progress + 1e-3) / (s.warmup + 1e-3), (1 - progress) / (s.decay + 1e-9))
    for parameter, gradient, mean, square in zip(
        parameters, gradients(), means, squares, strict=True
    ):
        mean += (1 - s.beta1) * (gradient - mean)
        square += (1 - s.beta2) * (gradient * gradient - square)
        change = mean / (np.sqrt(square / (1 - s.beta2**step)) + s.epsilon) / (1 - s.beta1**step)
        faster = s.embedding_lr if parameter is table else 1
        parameter -= rate * faster * (change + s.weight_decay * parameter)


start, step, reported = time.process_time(), 0, 0
while (progress := (time.process_time() - start) / SECONDS) < 1:
    update(step := step + 1, progress)
    while reported < int(progress * REPORTS):
        reported += 1
        print(f"step {step}: val loss {bits(held_out[::60]):.4f}")
print(f"val_bpb: {bits(held_out[::4]):.6f}")
