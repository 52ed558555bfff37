"""The Vulkan back end. Importing its modules loads the Vulkan loader, which a machine may lack."""
