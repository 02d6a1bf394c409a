"""From a dataset and options to the state of a model: the one way that every fit takes."""
