"""The nodes' scans against the API's objects, for `audit` and `inspect`. No agent imports it."""
