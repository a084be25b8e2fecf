"""What a fitted network says about its inputs: importances, effects, edges and its formula."""
