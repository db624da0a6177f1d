"""The node vectors, their training on the walks, and the policy that decides when to train."""
