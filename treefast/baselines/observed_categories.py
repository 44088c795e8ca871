"""Removes categories that a dtype declares but no row has, so that they count as unseen."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np

from treefast._engine.data.sparse_matrix import SparseMatrix
from treefast.data import EncodedFeatures, Schema
from treefast.data.categories import encode_categories, index_categories
from treefast.data.columns import CategoricalColumn
from treefast.data.feature_matrix import get_column


def drop_unobserved_categories(
    schema: Schema, X: EncodedFeatures, *kinds: str
) -> tuple[Schema, EncodedFeatures]:
    """Return `schema` and `X` without the unobserved categories of features of those `kinds`."""
    if isinstance(X, np.ndarray) or not schema.is_categorical.any():
        return schema, X
    features = dict(enumerate(schema.features))
    columns: Any = copy.copy(X if isinstance(X, list) else X.dense)
    for index, feature in features.items():
        if feature.kind in kinds:
            codes = np.fmax(get_column(X, index), -1).astype(np.int32)
            counts = np.bincount(codes + 1, minlength=len(feature.levels) + 1)[1:]
            observed = tuple(feature.levels[code] for code in np.flatnonzero(counts))
            features[index] = replace(feature, levels=observed, is_blank=not observed)
            columns[index] = encode_categories(
                CategoricalColumn(codes, feature.levels),
                list(feature.levels),
                index_categories(observed),
                feature.kind == "ordered",
            )
    if isinstance(X, SparseMatrix):
        columns, dense_columns = SparseMatrix(X.matrix), columns
        columns.dense = dense_columns
    return Schema(schema.n_features, schema.labels, features), columns
