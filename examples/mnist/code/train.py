"""Trains a multilayer perceptron on MNIST with Adam, on the values in LAB_PARAMS."""

import base64
import json
import os
from itertools import pairwise
from pathlib import Path

import numpy as np

MOST_IMAGES = 20_000
CLASSES = 10


def read(variable: str) -> tuple[list[dict], np.ndarray]:
    rows = [json.loads(line) for line in Path(os.environ[variable]).read_bytes().splitlines()]
    pixels = np.frombuffer(b"".join(base64.b64decode(row["image"]) for row in rows), np.uint8)
    return rows, pixels.reshape(len(rows), -1).astype(np.float32)


def principal_axes(centred: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """By subspace iteration, which is far quicker than a full decomposition."""
    axes = random.standard_normal((centred.shape[1], count), np.float32)
    for _ in range(3):
        axes = np.linalg.qr(centred.T @ (centred @ axes))[0]
    return axes


class Network:
    def __init__(self, sizes: list[int], random: np.random.Generator) -> None:
        self.weights = [
            random.standard_normal(shape, np.float32) * (2 / shape[0]) ** 0.5
            for shape in pairwise(sizes)
        ]
        self.biases = [np.zeros(size, np.float32) for size in sizes[1:]]
        self.parameters = [*self.weights, *self.biases]

    def activations(self, inputs: np.ndarray) -> list[np.ndarray]:
        layers = [inputs]
        for weight, bias in zip(self.weights[:-1], self.biases[:-1], strict=True):
            layers.append(np.maximum(layers[-1] @ weight + bias, 0))
        return [*layers, layers[-1] @ self.weights[-1] + self.biases[-1]]

    def gradients(self, inputs: np.ndarray, labels: np.ndarray) -> list[np.ndarray]:
        *layers, logits = self.activations(inputs)
        error = np.exp(np.maximum(logits - logits.max(axis=1, keepdims=True), -20))
        error /= error.sum(axis=1, keepdims=True)
        error[np.arange(len(labels)), labels] -= 1
        errors = [error / len(labels)]
        for layer, weight in zip(layers[:0:-1], self.weights[:0:-1], strict=True):
            errors.insert(0, (errors[0] @ weight.T) * (layer > 0))
        of_weights = [layer.T @ error for layer, error in zip(layers, errors, strict=True)]
        return [*of_weights, *(error.sum(axis=0) for error in errors)]

    def fit(self, inputs: np.ndarray, labels: np.ndarray, batches: list, rate: float) -> None:
        moments = [(np.zeros_like(each), np.zeros_like(each)) for each in self.parameters]
        for step, batch in enumerate(batches, 1):
            gradients = self.gradients(inputs[batch], labels[batch])
            size = rate * (1 - 0.999**step) ** 0.5 / (1 - 0.9**step)
            for value, (mean, square), slope in zip(
                self.parameters, moments, gradients, strict=True
            ):
                mean += 0.1 * (slope - mean)
                square += 0.001 * (slope * slope - square)
                value -= size * mean / (np.sqrt(square) + 1e-8)


def main() -> None:
    values = json.loads(os.environ["LAB_PARAMS"])
    random = np.random.default_rng(int(os.environ["LAB_SEED"]))
    (rows, train), (cases, test) = read("LAB_TRAIN"), read("LAB_CASES")
    labels = np.array([row["label"] for row in rows])
    if values["normalize"]:
        train, test = train / 255, test / 255
    if components := values["pca_components"]:
        centre = train.mean(axis=0)
        axes = principal_axes(train - centre, components, random)
        train, test = (train - centre) @ axes, (test - centre) @ axes

    hidden = [values["hidden_size"]] * values["hidden_layers"]
    network = Network([train.shape[1], *hidden, CLASSES], random)
    used = random.permutation(len(rows))[:MOST_IMAGES]
    steps = max(1, len(used) // values["batch_size"])
    epochs = (np.array_split(random.permutation(used), steps) for _ in range(values["max_iter"]))
    network.fit(train, labels, [batch for epoch in epochs for batch in epoch], values["lr"])

    guesses = network.activations(test)[-1].argmax(axis=1)
    with Path(os.environ["LAB_OUT"], "predictions.jsonl").open("w") as out:
        for case, guess in zip(cases, guesses.tolist(), strict=True):
            print(json.dumps({"id": case["id"], "prediction": guess}), file=out)
    print(f"hidden_size: {hidden[0]}")
    # A proxy for the cost of serving it, and no measurement.
    print(f"latency_ms: {sum(each.size for each in network.parameters) / 10_000 * 12 + 15:.1f}")


if __name__ == "__main__":
    main()
