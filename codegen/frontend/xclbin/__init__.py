"""Reads the configuration that an xclbin, a PDI, a CDO or a full ELF holds, as a design.

`containers` finds the PDIs, `cdo` lists their writes, `array_state` applies those, `declarations`
turns the result into the design IR, and `module` joins the steps.
"""
