"""All that tidewalk uses of aiokafka beyond its public interface.

Check this folder, and no other, before raising the bound on aiokafka's version.
"""
