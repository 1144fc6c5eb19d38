"""The rules of a night: phases and their exit checks, gates, jobs, the seal and the analysis."""
