default:
  env_wrapper: tests.search.effort.Effort
