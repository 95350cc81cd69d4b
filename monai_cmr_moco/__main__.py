from monai_cmr_moco.cli import main

if __name__ == "__main__":
    main()
