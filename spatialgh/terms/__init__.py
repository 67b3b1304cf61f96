"""The model language, and the arrays that a model and its data turn into."""
