"""Model inspection: rules, SHAP values, importances, partial dependence and candidate splits."""

from treefast.inspection.candidate_splits import CandidateSplits, get_candidate_splits
from treefast.inspection.dependence import partial_dependence
from treefast.inspection.explainer import TreeExplainer
from treefast.inspection.importance import oob_permutation_importance
from treefast.inspection.rules.base import Rule, RuleList
from treefast.inspection.rules.ordered import OrderedRules
from treefast.inspection.rules.tree import TreeRules, extract_rules
from treefast.inspection.selection import OOBImportanceSelector
from treefast.inspection.shap import ShapValues, shap_values

__all__ = [
    "CandidateSplits",
    "OOBImportanceSelector",
    "OrderedRules",
    "Rule",
    "RuleList",
    "ShapValues",
    "TreeExplainer",
    "TreeRules",
    "extract_rules",
    "get_candidate_splits",
    "oob_permutation_importance",
    "partial_dependence",
    "shap_values",
]
