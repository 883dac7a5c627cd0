"""Our tasks in the trainers and evaluators that play them in their own process."""
