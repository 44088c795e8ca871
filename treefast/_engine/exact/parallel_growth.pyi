from treefast._engine.data.targets import Targets
from treefast._engine.growth.tree_params import ExactParams
from treefast._engine.presort.prepared_features import PreparedFeatures
from treefast._engine.support.thread_pool import ThreadPool
from treefast._tree import Tree

def grow_tree(
    prepared: PreparedFeatures,
    targets: Targets,
    params: ExactParams,
    seed: int,
    thread_pool: ThreadPool,
    is_shared: bool,
) -> Tree: ...
