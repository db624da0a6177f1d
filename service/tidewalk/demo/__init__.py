"""The whole service on throwaway servers, fed by simulated networks."""
