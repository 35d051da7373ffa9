"""An adapter for each runtime other than PyTorch.

Each has attach(module), which raises for a version that it does not know.
"""
