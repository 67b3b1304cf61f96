"""How fits are stored: registered kinds of value, one serialiser for them all, and the check made on loading."""
