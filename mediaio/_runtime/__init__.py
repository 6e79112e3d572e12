"""The process: its scheduler, memory budgets, limits, forks, exit and tracing."""
