"""Prune one tree with each method, and compare leaf counts and test accuracies."""

from sklearn.datasets import make_classification
from sklearn.model_selection import train_test_split

from treefast import DecisionTreeClassifier
from treefast.pruning import CostComplexity

X, y = make_classification(6000, n_informative=5, flip_y=0.2, random_state=0)
X_train, X_rest, y_train, y_rest = train_test_split(X, y, train_size=0.5, random_state=0)
X_valid, X_test, y_valid, y_test = train_test_split(X_rest, y_rest, train_size=0.5, random_state=0)

grown = DecisionTreeClassifier().fit(X_train, y_train)
models = {
    "none": grown,
    "cv": grown.prune("cv", X_train, y_train),
    "cv, 1se": grown.prune(CostComplexity(cv=10, rule="1se"), X_train, y_train),
    "cp=0.01": grown.prune(CostComplexity(cp=0.01)),
    "validation set": grown.prune("cost_complexity", X_valid, y_valid),
    "reduced_error": grown.prune("reduced_error", X_valid, y_valid),
    "error_based": grown.prune("error_based", X_train, y_train),
    "pessimistic": grown.prune("pessimistic"),
    "entropy_loss": grown.prune("entropy_loss"),
    "mdl": grown.prune("mdl"),
}

print(f"{'pruning':16}{'leaves':>7}{'accuracy':>10}")
for name, model in models.items():
    print(f"{name:16}{model.get_n_leaves():7}{model.score(X_test, y_test):10.3f}")
print(f"\nThe subtrees that cross-validation chose from:\n{models['cv, 1se'].pruning_table_}")
