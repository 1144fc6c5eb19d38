"""Records what real libraries print, beside the values that they themselves return.

Run it with a Python that has them all: `python capture.py`. It rewrites printouts.json.
"""

import json
import logging
import os
import pprint
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path


def rows():
    from sklearn.datasets import make_classification

    return make_classification(96, 8, flip_y=0.2, random_state=0)


def trainer(*, tabulate=False):
    import torch
    import transformers

    torch.manual_seed(0)
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "vocab_size": 9}
    model = transformers.BertForSequenceClassification(transformers.BertConfig(**sizes))
    data = [{"input_ids": [n % 9, n % 5], "labels": n % 2} for n in range(16)]
    settings = transformers.TrainingArguments(
        ".", num_train_epochs=2, eval_strategy="epoch", logging_steps=1, learning_rate=0.05,
        save_strategy="no", report_to=[], use_cpu=True,
    )  # fmt: skip

    def accuracy(found):
        return {"accuracy": (found.predictions.argmax(1) == found.label_ids).mean()}

    run = transformers.Trainer(
        model, settings, train_dataset=data, eval_dataset=data[:7], compute_metrics=accuracy
    )
    trained = run.train().metrics
    logged = {key: value for row in run.state.log_history for key, value in row.items()}
    if tabulate:
        run.log_metrics("train", trained)
        run.log_metrics("eval", run.evaluate(data[7:]))
        logged |= run.state.log_history[-1]
    return {key: logged[key] for key in ("loss", "train_loss", "eval_loss", "eval_accuracy")}


def trainer_tables():
    return trainer(tabulate=True)


def keras(verbose=1):
    os.environ["KERAS_BACKEND"] = "torch"
    import keras

    keras.utils.set_random_seed(0)
    model = keras.Sequential([keras.Input((8,)), keras.layers.Dense(1, "sigmoid")])
    model.compile("adam", "binary_crossentropy", metrics=["accuracy"])
    saving = keras.callbacks.ModelCheckpoint("best.keras", save_best_only=True, verbose=1)
    fitted = model.fit(*rows(), epochs=3, validation_split=0.25, verbose=verbose, callbacks=saving)
    return {name: values[-1] for name, values in fitted.history.items()}


def keras_by_epoch():
    return keras(verbose=2)


def lightning(bar="RichProgressBar"):
    import lightning
    import torch

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(8, 2)

        def logged(self, name, batch):
            loss = torch.nn.functional.cross_entropy(self.layer(batch[0]), batch[1])
            self.log(name, loss, prog_bar=True)
            return loss

        def training_step(self, batch):
            return self.logged("train_loss", batch)

        def validation_step(self, batch):
            self.logged("val/loss", batch)

        def test_step(self, batch):
            self.log("test acc", 1 / (1 + self.logged("test_loss", batch)))

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.3)

    torch.manual_seed(0)
    x, y = map(torch.tensor, rows())
    loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(x.float(), y), 32)
    run = lightning.Trainer(
        max_epochs=3, logger=False, callbacks=getattr(lightning.pytorch.callbacks, bar)()
    )
    run.fit(model := Model(), loader, loader)
    fitted = {name: float(value) for name, value in run.callback_metrics.items()}
    return fitted | run.test(model, loader)[0]


def lightning_tqdm():
    return lightning("TQDMProgressBar")


def xgboost():
    import xgboost

    data, seen = xgboost.DMatrix(*rows()), {}
    evals = [(data, "train"), (data.slice(range(40)), "val")]
    xgboost.train({"objective": "binary:logistic"}, data, 3, evals=evals, evals_result=seen)
    return {f"{name}-logloss": values["logloss"][-1] for name, values in seen.items()}


def lightgbm():
    import lightgbm

    x, y = rows()
    data, logs = lightgbm.Dataset(x[:60], y[:60]), [lightgbm.log_evaluation()]
    held = [lightgbm.Dataset(x[60:], y[60:])]
    model = lightgbm.train({"objective": "binary"}, data, 3, valid_sets=held, callbacks=logs)
    return dict(model.best_score["valid_0"])


def scikit_learn():
    from sklearn import linear_model, metrics

    x, y = rows()
    predicted = linear_model.LogisticRegression().fit(x, y).predict(x)
    print(metrics.classification_report(y, predicted, digits=4))
    return {"accuracy": metrics.accuracy_score(y, predicted)}


def scalars():
    import numpy
    import pandas
    import torch

    logging.basicConfig(
        stream=sys.stdout, level="INFO", format="%(asctime)s %(levelname)s %(message)s"
    )
    loss = (torch.tensor([0.5, 0.25], requires_grad=True) ** 2).mean()
    print("loss:", loss)
    print(f"{numpy.float32(0.25)=}", {"gain": numpy.float64(1.5), "solved": numpy.True_})
    logging.info("step %d reward=%r", 3, numpy.array(2.5))
    print(pandas.Series({"val error": 0.125, "train error": 0.5}))
    by_split = {
        s: {"precision" * 3: 0.5, "recall" * 6: 0.5, "f1": n}
        for n, s in enumerate(["test", "train"])
    }
    pprint.pprint({"f1": torch.tensor([0.75]), **by_split})
    return {
        "loss": 0.15625,
        "gain": 1.5,
        "solved": 1,
        "reward": 2.5,
        "val error": 0.125,
        "f1": 0.75,
        "test/f1": 0,
    }


PRINTERS = {
    trainer: "transformers", trainer_tables: "transformers", keras: "keras", keras_by_epoch: "keras",
    lightning: "lightning", lightning_tqdm: "lightning", xgboost: "xgboost", lightgbm: "lightgbm",
    scikit_learn: "scikit-learn", scalars: "torch",
}  # fmt: skip


def captured(printer):
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, Path(__file__).resolve(), printer.__name__]
        printed = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, check=True).stdout
        values = json.loads(Path(folder, "values.json").read_text())
    library = f"{PRINTERS[printer]} {version(PRINTERS[printer])}"
    return {"library": library, "values": values, "printed": printed.decode().split("\n")}


if __name__ == "__main__":
    if sys.argv[1:]:
        Path("values.json").write_text(json.dumps(globals()[sys.argv[1]](), default=float))
    else:
        every = {printer.__name__: captured(printer) for printer in PRINTERS}
        text = json.dumps(every, indent=1, ensure_ascii=False)
        Path(__file__).with_name("printouts.json").write_text(text + "\n")
