"""Trains the network of `soop.model.network`. Read `backpropagation`, then `adam`, then `training`."""
