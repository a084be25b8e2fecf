"""What kind of model a fit is of: a table's, or a user's own. `post` adds the post-StoNet."""
