"""Tree diagrams for matplotlib, Graphviz and notebooks, and charts of a fit's results."""
