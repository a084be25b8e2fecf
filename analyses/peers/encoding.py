"""A table's inputs as the finite, standardised numbers that the peers need."""

import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler


def fit_encoder(inputs: pd.DataFrame) -> ColumnTransformer:
    """Text becomes indicators. A missing number becomes the median, and gets an indicator."""
    numbers = list(inputs.select_dtypes("number").columns)
    texts = [name for name in inputs.columns if name not in numbers]
    scale = make_pipeline(SimpleImputer(strategy="median", add_indicator=True), StandardScaler())
    levels = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    return ColumnTransformer([("numbers", scale, numbers), ("texts", levels, texts)]).fit(inputs)
