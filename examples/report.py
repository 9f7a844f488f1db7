"""Fits a classifier and a regressor on data sets that scikit-learn ships, and judges them."""

from sklearn.datasets import load_breast_cancer, load_diabetes
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import arraymetrics as am


def classifier():
    x, y = load_breast_cancer(return_X_y=True)
    train, _, test = am.split(len(y), validation=0, test=0.3, stratify=y, seed=0)
    model = make_pipeline(StandardScaler(), LogisticRegression()).fit(x[train], y[train])
    return am.evaluate(
        task="classification",
        train={"y_true": y[train], "y_proba": model.predict_proba(x[train])},
        test={"y_true": y[test], "y_proba": model.predict_proba(x[test])},
    )


def regressor():
    x, y = load_diabetes(return_X_y=True)
    train, _, test = am.split(len(y), validation=0, test=0.3, seed=0)
    model = RandomForestRegressor(random_state=0).fit(x[train], y[train])
    return am.evaluate(
        task="regression",
        train=(y[train], model.predict(x[train])),
        test=(y[test], model.predict(x[test])),
    )


if __name__ == "__main__":
    print(f"Logistic regression on the breast cancer data\n\n{classifier()}\n\n")
    print(f"A random forest on the diabetes data\n\n{regressor()}")
