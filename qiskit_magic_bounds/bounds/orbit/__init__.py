"""The bound from the Pauli strings that an observable can reach."""
