from rsa_pyro.cli import main

main(prog_name="rsa-pyro")
