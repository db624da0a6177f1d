"""The whole service on throwaway servers, fed by simulated networks or by a user's files."""
