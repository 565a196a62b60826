from su_jax.cli import main

main()
