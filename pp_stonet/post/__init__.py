"""The post-StoNet, which gives a network that is already trained honest uncertainty."""
