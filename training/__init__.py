"""How the weights of the prior-fitted network are made: `python -m training`."""
