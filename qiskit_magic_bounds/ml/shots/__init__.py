"""How many shots a trained model needs, and how long they take on a device."""
