"""The methods. Each is a frozen dataclass that fits a `Summary`."""
