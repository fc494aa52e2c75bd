"""Every private interface and every patch of other libraries, for the modes and the checker."""
